// For builds that compile Tracy's one source file themselves. They must also link tickscope's core.
#include "client/tracy_functions.c"
