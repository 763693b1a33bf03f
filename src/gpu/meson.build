sources += files('amd.c', 'census.c', 'nvml.c', 'sampler.c', 'use.c')
