// What the stand-in driver leaves to compile.cpp or emulate.cpp.
#pragma once

#include <array>
#include <cstddef>
#include <functional>

struct Grid {
    std::array<unsigned, 3> blocks, threads;
    unsigned shared_bytes;
};

// Null if the image is refused.
void* load_module(const char* image);
void* find_kernel(void* module, const char* name);
// The launch with copies of its parameters, so that a graph can repeat it.
std::function<void()> bind_launch(void* kernel, Grid grid, void** parameters);
// Prepares fresh device memory.
void scribble(void* memory, std::size_t bytes);
