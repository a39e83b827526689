"""The PyTorch backend. Importing this module registers it.

import allhands.torch
torch.distributed.init_process_group("allhands")
"""

import torch.distributed

from ._start import BACKEND, make_group

__all__ = ["BACKEND"]

torch.distributed.Backend.register_backend(BACKEND, make_group, extended_api=True, devices=["cpu"])
