# This knows nothing of Scabbard:
#   scabbard build --device cpu make && scabbard check ./scale
CUDA_DIR = /usr/local/cuda

scale: main.o kernel.o clock.o
	$(CXX) $^ -o $@ -L$(CUDA_DIR)/lib64 -lcudart

main.o: main.cpp
	$(CXX) -O2 -I$(CUDA_DIR)/include -c $<

kernel.o: kernel.cu
	$(CUDA_DIR)/bin/nvcc -O2 -arch=sm_80 -c $<

clock.o: clock.c
	gcc -O2 -c $<
