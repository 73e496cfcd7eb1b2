"""One small filesystem interface: the host, a folder as root, image layers, wheels laid on top."""
