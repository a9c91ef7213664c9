"""Videos, folders of images, cameras and URLs, as frames."""
