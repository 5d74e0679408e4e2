// One thread stands just before a barrier that the other has not reached.
#include <omp.h>
#include <unistd.h>

#include "stop.h"

int main() {
#pragma omp parallel num_threads(2)
    {
        if (omp_get_thread_num() == 1) sleep(60);
        STOP(early);
#pragma omp barrier
        usleep(1);
    }
}
