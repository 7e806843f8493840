"""Records and times the kernels that a command launches. `steps/run_test/recorded.py` and `steps/bench/` use it.

recorder.c    the library that the CUDA driver loads into each process of the command
library       compiles that library for one job
watching      makes it ready for a command, or says why it cannot see that command
records       reads what the library wrote in each process, and adds it up
summary       for `record_launches`: the job's `launches.json`, and the part that goes into the job result
kernel_times  the rows of `--dump kernel_times`
"""
