// The part of NVIDIA's driver API that CubeCL calls, for one card whose memory is the host's. All work is done at once.

#include <cuda.h>
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "stand_in.h"

namespace {

constexpr CUresult OK = CUDA_SUCCESS;
using Graph = std::vector<std::function<void()>>;

std::optional<Graph> capture;
std::mutex memory_lock;
std::map<CUdeviceptr, size_t> allocations;
size_t allocated = 0;
char token;

long setting(const char* name, long otherwise) {
    const char* value = std::getenv(name);
    return value ? std::atol(value) : otherwise;
}

size_t capacity() { return setting("STAND_IN_MEMORY", 80L << 30); }

template <class T, class V> CUresult give(T* place, V value) { return *place = (T)value, OK; }

// A real driver refuses these while a stream is being captured.
CUresult outside_capture(const std::function<void()>& work) {
    return capture ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : (work(), OK);
}

}  // namespace

extern "C" {

CUresult cuInit(unsigned) { return OK; }
CUresult cuDriverGetVersion(int* version) { return give(version, setting("STAND_IN_DRIVER", 13000)); }
CUresult cuGetErrorName(CUresult, const char** name) { return give(name, "an error of the stand-in"); }
CUresult cuGetErrorString(CUresult error, const char** text) { return cuGetErrorName(error, text); }

CUresult cuDeviceGetCount(int* count) { return give(count, 1); }
CUresult cuDeviceGet(CUdevice* device, int index) { return index ? CUDA_ERROR_INVALID_DEVICE : give(device, 0); }
CUresult cuDeviceGetName(char* name, int size, CUdevice) { return std::snprintf(name, size, "a stand-in"), OK; }
CUresult cuDeviceGetPCIBusId(char*, int, CUdevice) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { return give(bytes, capacity()); }

// An A100's or an H100's.
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
    long architecture = setting("STAND_IN_ARCHITECTURE", 90);
    switch (attribute) {
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return give(value, architecture / 10);
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return give(value, architecture % 10);
        case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return give(value, architecture < 90 ? 108 : 132);
        case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
            return give(value, (architecture < 90 ? 163 : 227) << 10);
        case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return give(value, 32);
        case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
        case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
        case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: return give(value, 1024);
        case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: return give(value, 64);
        case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return give(value, 2147483647);
        case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
        case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return give(value, 65535);
        default: return give(value, 0);
    }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) { return give(context, &token); }
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return OK; }
CUresult cuCtxSetCurrent(CUcontext) { return OK; }
CUresult cuCtxGetCurrent(CUcontext* context) { return give(context, &token); }
CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) { return give(least, 0), give(greatest, -5); }

CUresult cuStreamCreate(CUstream* stream, unsigned) { return give(stream, &token); }
CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned, int) { return give(stream, &token); }
CUresult cuStreamDestroy(CUstream) { return OK; }
CUresult cuStreamSynchronize(CUstream) {
    return outside_capture([] {});
}
CUresult cuStreamWaitEvent(CUstream, CUevent, unsigned) { return OK; }
CUresult cuEventCreate(CUevent* event, unsigned) { return give(event, &token); }
CUresult cuEventDestroy(CUevent) { return OK; }
CUresult cuEventRecord(CUevent, CUstream) { return OK; }
CUresult cuEventQuery(CUevent) { return OK; }
CUresult cuEventSynchronize(CUevent) {
    return outside_capture([] {});
}
CUresult cuEventElapsedTime(float* milliseconds, CUevent, CUevent) { return give(milliseconds, 0); }

CUresult cuMemGetInfo(size_t* free, size_t* total) {
    return give(free, capacity() - allocated), give(total, capacity());
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
    std::lock_guard guard(memory_lock);
    if (bytes > capacity() - allocated) return CUDA_ERROR_OUT_OF_MEMORY;
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
    scribble(memory, bytes);
    allocated += allocations[(CUdeviceptr)memory] = bytes;
    return outside_capture([&] { *address = (CUdeviceptr)memory; });
}

CUresult cuMemFree(CUdeviceptr address) {
    std::lock_guard guard(memory_lock);
    return outside_capture([&] {
        size_t bytes = allocations.extract(address).mapped();
        munmap((void*)address, bytes);
        allocated -= bytes;
    });
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t bytes, CUstream) { return cuMemAlloc(address, bytes); }
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream) { return cuMemFree(address); }
CUresult cuMemAllocHost(void** memory, size_t bytes) {
    return give(memory, std::aligned_alloc(4096, (bytes | 4095) + 1));
}
CUresult cuMemFreeHost(void* memory) { return std::free(memory), OK; }

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream) {
    return outside_capture([&] { std::memcpy((void*)to, from, bytes); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream) {
    return outside_capture([&] { std::memcpy(to, (void*)from, bytes); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return cuMemcpyHtoDAsync(to, (void*)from, bytes, stream);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* copy, CUstream) {
    auto from = (const char*)(copy->srcMemoryType == CU_MEMORYTYPE_HOST ? copy->srcHost : (void*)copy->srcDevice);
    auto to = (char*)(copy->dstMemoryType == CU_MEMORYTYPE_HOST ? copy->dstHost : (void*)copy->dstDevice);
    return outside_capture([&] {
        for (size_t row = 0; row < copy->Height; row++) {
            std::memcpy(to + row * copy->dstPitch, from + row * copy->srcPitch, copy->WidthInBytes);
        }
    });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
    return (*module = (CUmodule)load_module((const char*)image)) ? OK : CUDA_ERROR_INVALID_PTX;
}

CUresult cuModuleGetFunction(CUfunction* kernel, CUmodule module, const char* name) {
    return (*kernel = (CUfunction)find_kernel(module, name)) ? OK : CUDA_ERROR_NOT_FOUND;
}

CUresult cuModuleUnload(CUmodule) { return OK; }
CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int) { return OK; }

CUresult cuLaunchKernel(CUfunction kernel, unsigned x, unsigned y, unsigned z, unsigned wide, unsigned high,
                        unsigned deep, unsigned shared_bytes, CUstream, void** parameters, void**) {
    if (!x || !y || !z || y > 65535 || z > 65535 || wide * high * deep > 1024) return CUDA_ERROR_INVALID_VALUE;
    auto launch = bind_launch(kernel, {{x, y, z}, {wide, high, deep}, shared_bytes}, parameters);
    capture ? capture->push_back(launch) : launch();
    return OK;
}

CUresult cuStreamBeginCapture(CUstream, CUstreamCaptureMode) {
    return outside_capture([] { capture.emplace(); });
}

CUresult cuStreamEndCapture(CUstream, CUgraph* graph) {
    if (!capture) return CUDA_ERROR_ILLEGAL_STATE;
    std::fprintf(stderr, "the stand-in recorded a graph of %zu launches\n", capture->size());
    *graph = (CUgraph) new Graph(std::move(*capture));
    return capture.reset(), OK;
}

CUresult cuGraphGetNodes(CUgraph, CUgraphNode*, size_t* count) { return give(count, 0); }
CUresult cuGraphDestroy(CUgraph graph) { return delete (Graph*)graph, OK; }
CUresult cuGraphExecDestroy(CUgraphExec graph) { return delete (Graph*)graph, OK; }
CUresult cuGraphUpload(CUgraphExec, CUstream) { return OK; }

CUresult cuGraphInstantiateWithFlags(CUgraphExec* copy, CUgraph graph, unsigned long long) {
    return give(copy, new Graph(*(Graph*)graph));
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream) {
    for (auto& launch : *(Graph*)graph) launch();
    return OK;
}
}
