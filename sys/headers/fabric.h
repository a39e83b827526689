/* The parts of libfabric that the transport calls. */
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

/* bindgen types a macro by its value, so these give each constant the type with which it is used. */
#define FLAG(name) static const uint64_t FLAG_##name = FI_##name
FLAG(MSG); FLAG(RMA); FLAG(ATOMIC); FLAG(READ); FLAG(WRITE); FLAG(RECV); FLAG(SEND); FLAG(SOURCE);
FLAG(REMOTE_READ); FLAG(REMOTE_WRITE); FLAG(REMOTE_CQ_DATA); FLAG(COMPLETION); FLAG(INJECT); FLAG(INJECT_COMPLETE);
FLAG(TRANSMIT_COMPLETE); FLAG(DELIVERY_COMPLETE); FLAG(CONTEXT); FLAG(CONTEXT2); FLAG(RX_CQ_DATA);

#define MEMORY(name) static const int MEMORY_##name = FI_MR_##name
MEMORY(LOCAL); MEMORY(VIRT_ADDR); MEMORY(ALLOCATED); MEMORY(PROV_KEY); MEMORY(ENDPOINT);

#define STATUS(name) static const ssize_t STATUS_##name = -FI_E##name
STATUS(AGAIN); STATUS(AVAIL); STATUS(NODATA); STATUS(NOKEY); STATUS(NOMEM);

static const int COMMAND_ENABLE = FI_ENABLE;
static const uint32_t FORMAT_SOCKADDR = FI_SOCKADDR;
static const uint32_t FORMAT_SOCKADDR_IN = FI_SOCKADDR_IN;
static const uint32_t FORMAT_SOCKADDR_IN6 = FI_SOCKADDR_IN6;
