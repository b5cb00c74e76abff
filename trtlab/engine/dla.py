"""The deep learning accelerator of Jetson and DRIVE boards."""

from typing import Any

from trtlab.engine.editions import tensorrt
from trtlab.errors import UnavailableError


def use_dla(builder: Any, config: Any, core: int) -> None:
    trt = tensorrt()
    if not 0 <= core < builder.num_DLA_cores:
        raise UnavailableError(
            f"There is no DLA core {core}: this machine has {builder.num_DLA_cores or 'no'} DLA "
            "cores. Only Jetson and DRIVE boards have them. Leave out --useDLACore."
        )
    config.default_device_type = trt.DeviceType.DLA
    config.DLA_core = core
    config.set_flag(trt.BuilderFlag.GPU_FALLBACK)
