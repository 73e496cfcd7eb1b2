"""Error messages that only one package prints, although they do not name it."""

PRINTED_BY = {"custom C++ ops": "torchvision"}
