/* Modules, which hold no code here. Loading and unloading one both wait, in different ways. */
#include "fake.h"

struct CUmod_st { unsigned long long context_id; };

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    ENTER();
    CUcontext context;
    TRY(current_context(&context));
    TRY(check_capture_mode());
    if (!strstr(image, ".version")) return CUDA_ERROR_INVALID_VALUE;
    drain_blocking_launches(context);
    *module = malloc(sizeof **module);
    (*module)->context_id = context->id;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
    ENTER();
    CUcontext context;
    TRY(current_context(&context));
    TRY(check_capture_mode());
    if (module->context_id != context->id) misuse("a module was unloaded outside its context");
    if (setting("FAKE_CUDA_UNLOADING_WAITS", 1)) await_present_work(context);
    free(module);
    return CUDA_SUCCESS;
}
