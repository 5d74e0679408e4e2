// A team of three in which thread 1 never reaches the barrier that the argument names.
#include <omp.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

volatile int released;
__attribute__((noinline)) static int dawdle() {
  if (omp_get_thread_num() != 1) return 0;
  while (!released) usleep(1000); // dawdles
  return 1;
}

int main(int, char **argv) {
  prctl(PR_SET_PTRACER, getppid());
  int sum = 0;
  const char *kind = argv[1];
#pragma omp parallel num_threads(3) // region
  {
    if (!strcmp(kind, "explicit")) {
      dawdle();
#pragma omp barrier // explicit
    } else if (!strcmp(kind, "loop")) {
#pragma omp for schedule(static) // loop
      for (int i = 0; i < 3; ++i) dawdle();
    } else if (!strcmp(kind, "dynamic")) {
      dawdle();
#pragma omp for schedule(dynamic) // dynamic
      for (int i = 0; i < 3; ++i) usleep(i);
    } else if (!strcmp(kind, "reduction")) {
#pragma omp for reduction(+ : sum) // reduction
      for (int i = 0; i < 3; ++i) sum += dawdle();
    } else if (!strcmp(kind, "single")) {
      dawdle();
#pragma omp single // single
      usleep(1);
    } else if (!strcmp(kind, "nested")) {
      if (omp_get_thread_num() == 1) {
#pragma omp parallel
        while (!released) usleep(1000); // inside
      }
#pragma omp barrier // nested
    } else {
      dawdle();
    }
    usleep(2);
  }
  return sum;
}
