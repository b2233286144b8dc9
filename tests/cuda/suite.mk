include tests/cuda/fake/driver.mk
