// What the C and C++ libraries write counts as written. Printing a pointer writes nothing.
// each: -O0 | -O2
// as: cuda
// expect: unmatched-read(short_read) unmatched-read(printed)
#include <iostream>
#include <sstream>

#include "case.h"

int main() {
  int *scanned = managed<int>(2), *streamed = managed<int>(2), *loaded = managed<int>(4), *shown = managed<int>();
  char* text = managed<char>(8);
  sscanf("0 5", "%d %d", scanned, scanned + 1);
  std::istringstream("0 6") >> streamed[0] >> streamed[1];
  snprintf(text, 8, "%d", scanned[1]);
  FILE* file = tmpfile();
  for (int i = 0; i < PICK(3, 4); i++) fwrite(&i, sizeof i, 1, file);
  rewind(file);
  long sum = fread(loaded, sizeof(int), 4, file) + scanned[0] + streamed[0] + streamed[1] + text[0] + loaded[0];
  sum += loaded[3];  //@short_read
  printf("%p\n", (void*)shown);
  std::cout << shown << std::endl;
  FIX(*shown = 1);
  sum += *shown;  //@printed
  return finish(sum, 4 + 6 + '5' + 3 + 1);
}
