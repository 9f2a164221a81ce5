"""Lets PyPI's torchvision and torchaudio be imported beside a CPU build of torch.

Their native code is built for CUDA, and does not load. Speech models use only their Python.
"""

import sys
import types

sys.modules["torchvision._meta_registrations"] = types.ModuleType("_meta_registrations")
sys.modules["torchaudio._extension"] = _audio = types.ModuleType("_extension")
vars(_audio).update(_IS_TORCHAUDIO_EXT_AVAILABLE=False, fail_if_no_align=lambda function: function)
