import scene


class Camera:
    CAM_IMAGE_PIX_FMT_JPG, CAM_IMAGE_PIX_FMT_RGB565, CAM_IMAGE_PIX_FMT_YUV = 1, 2, 3

    def __init__(self, spi_bus, cs):
        self.spi_bus, spi_bus.select = spi_bus, cs
        self.resolution, self.format = "640x480", self.CAM_IMAGE_PIX_FMT_JPG

    def set_pixel_format(self, new_pixel_format):
        self.format = new_pixel_format

    def capture_jpg(self):
        assert (self.resolution, self.format) == ("320x240", self.CAM_IMAGE_PIX_FMT_YUV)
        assert self.spi_bus.select.level == 1
        frame = scene.next_frame()
        self.spi_bus.load(frame)
        self.received_length = len(frame) or 5_000_000
