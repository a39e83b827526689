/* ranks=2
 * As neighbours.c, where both neighbours on a ring are the same rank.
 * says: ^allhands: handled [0-9]{3,} collectives, passed on 0$
 */
#include "neighbours.h"
