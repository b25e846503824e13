"""Bypasses the wrappers that training code puts around a model: `torch.compile` and accelerate's mixed precision.

A compiled model would be compiled again for each batch shape. A `forward` under autocast would compute in another
precision than the model's dtype, and fail validation.
"""

from typing import Any

from lm_eval_structured.utils.patching import Patch


def unwrap_compiled_model(model: Any) -> Any:
    """Return the model inside the result of `torch.compile`, or `model` itself if it is not wrapped."""
    return getattr(model, "_modules", {}).get("_orig_mod", model)


def build_eager_patches(model: Any) -> list[Patch]:
    """Return the patches that make each module of `model` run its own `forward`."""
    patches = []
    for module in model.modules():
        attributes = vars(module)
        if attributes.get("_compiled_call_impl") is not None:  # module.compile()
            patches.append(Patch(module, "_compiled_call_impl", None))
        if "forward" not in attributes:
            continue
        if "_orig_mod" in module._modules:  # module = torch.compile(module)
            forward = module._orig_mod
        else:
            forward = attributes.get("_original_forward", module.forward)  # Accelerator.prepare(module)
            forward = getattr(forward, "_torchdynamo_orig_callable", forward)  # torch.compile(module.forward)
        if forward is not module.forward:
            patches.append(Patch(module, "forward", forward))
    return patches
