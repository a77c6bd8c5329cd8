// A library of which tests build several versions.
#ifndef VERSION
#define VERSION 0
#endif

int version(void) { return VERSION; }
