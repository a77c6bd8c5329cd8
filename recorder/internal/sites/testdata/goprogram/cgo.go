package main

// static void read_counter(void) { __asm__ volatile("rdtsc" ::: "rax", "rdx"); }
import "C"

func init() { C.read_counter() }
