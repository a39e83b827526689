/* ranks=4 hosts=openmpi
 * Every neighbourhood collective, in every form and on every kind of topology, follows the standard's matching rules
 * and writes nothing else. Ranks differ in their datatypes, and each in its two sides.
 * says: ^allhands: handled [0-9]{3,} collectives, passed on 0$
 */
#include "neighbours.h"
