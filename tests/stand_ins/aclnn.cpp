// The aclnn operators that Opyard calls: the limits that CANN documents for Atlas A2 and A3, then
// the arithmetic. sdk.py makes the header aclnnop/aclnn_<header>.h from each OPERATOR line.

#include "aclnn_elementwise.h"
#include "aclnn_indexing.h"
#include "aclnn_layers.h"
#include "aclnn_reductions.h"
