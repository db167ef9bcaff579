// What emulate.cpp and the kernels that it compiles know of each other.
#pragma once

struct Index {
    unsigned x, y, z;
};

extern Index threadIdx, blockIdx, blockDim, gridDim;
// The running thread's number in its block, and what each thread offers to the others of its warp.
extern unsigned own_thread;
extern unsigned long long lane_values[];
extern char shared_memory[];

void wait_for_block();
void wait_for_warp();

// A kernel, and how to keep its parameters.
struct Exported {
    void* (*copy)(void** parameters);
    void (*call)(void* copies);
    void (*destroy)(void* copies);
};
