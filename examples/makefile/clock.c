#include <time.h>

double seconds(void) { return (double)clock() / CLOCKS_PER_SEC; }
