// Modules are PTX from the real NVRTC. Each is written to STAND_IN_KERNELS, and no kernel runs.

#include <cstdlib>
#include <fstream>
#include <string>

#include "stand_in.h"

static int modules = 0;

void* load_module(const char* image) {
    std::ofstream file(std::string(std::getenv("STAND_IN_KERNELS")) + "/" + std::to_string(modules++) + ".ptx");
    return file << image ? &modules : nullptr;
}

void* find_kernel(void* module, const char*) { return module; }

std::function<void()> bind_launch(void*, Grid, void**) {
    return [] {};
}

// Pages that are never touched take no memory.
void scribble(void*, std::size_t) {}
