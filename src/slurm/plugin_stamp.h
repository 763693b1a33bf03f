/* How the SPANK plugin's file says what it was built for. */
#pragma once

#define PLUGIN_FILE "spank_millrace.so"
/* millrace's version follows, then a blank and SLURM_VERSION_NUMBER, as C has it. */
#define PLUGIN_STAMP "@(#)millrace "
