"""DMA fills the caller's buffer, in whole words."""

import scene

OV7670_WRAPPER_SIZE_DIV2, OV7670_WRAPPER_SIZE_DIV4 = 1, 2
OV7670_WRAPPER_SIZE_DIV8, OV7670_WRAPPER_SIZE_DIV16 = 3, 4


class OV7670Wrapper:
    def __init__(
        self,
        i2c_bus,
        mclk_pin_no,
        pclk_pin_no,
        data_pin_base,
        vsync_pin_no,
        href_pin_no,
        reset_pin_no,
        shutdown_pin_no,
        half_capture=False,
    ):
        self.steps, self.half_capture = [], half_capture

    def wrapper_configure_rgb(self):
        self.steps.append("rgb565be")

    def wrapper_configure_yuv(self):
        self.steps.append("yuyv")

    def wrapper_configure_base(self):
        self.steps.append("base")

    def wrapper_configure_size(self, size):
        self.steps.append(size)
        return 640 >> size, 480 >> size

    def capture(self, buffer):
        format_name, base, size = self.steps
        assert base == "base"
        if self.half_capture:
            assert format_name == "yuyv"
            format_name = "gray"
        frame = scene.next_frame(format_name, 640 >> size, 480 >> size)
        scene.fill(memoryview(buffer)[: len(buffer) // 4 * 4], frame)
