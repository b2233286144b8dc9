# The command, and the same questions from C and Haskell, on this machine and on fake GPUs.
TESTS += doctor
test-doctor: $(BUILD)/bin/pinfold $(BUILD)/tests/doctor/questions $(BUILD)/tests/doctor/Questions fake-cuda
	@$(NEED) jq=jq setpriv=util-linux
	@$(RUN_EACH) 'env PINFOLD=$< DESKTOP=$(FAKE_CUDA) TX2=$(FAKE_TX2)' tests/doctor/command.sh
	@$(RUN_EACH) 'env LD_LIBRARY_PATH=$(FAKE_TX2)' $(BUILD)/tests/doctor/questions $(BUILD)/tests/doctor/Questions
