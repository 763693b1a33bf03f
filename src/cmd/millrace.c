#include "cmd/cli.h"

static const char help[] =
    "Usage: millrace [-c FILE] COMMAND [ARGUMENT...]\n"
    "\n"
    "Staging jobs' data:\n"
    "  run        run a command on local copies of its data, and write its results back\n"
    "  check      say what a job script's #PCC lines would stage\n"
    "  jobs       show the staging state, figures and errors of your jobs\n"
    "  enter      start a shell or a command in the view of one of your running jobs\n"
    "  cache      list, warm or evict this machine's cached datasets\n"
    "  copy       make one directory a copy of another\n"
    "\n"
    "The catalog and policies:\n"
    "  scan       bring the catalog up to date with the file system\n"
    "  feed       show how closely the manager keeps the catalog up to date\n"
    "  find       list the files in the catalog that pass find's tests\n"
    "  du         show how much is in each directory, from the catalog\n"
    "  report     sum up the catalog by user, group, state, size or age; or GPUs' idle time\n"
    "  policy     check, run or explain the rules that archive, release and purge\n"
    "\n"
    "The archive:\n"
    "  archive    copy what is new or has changed to the archive\n"
    "  release    free the blocks of archived files, which come back when they are read\n"
    "  restore    bring released files back now\n"
    "  state      say whether files are archived\n"
    "  undelete   bring back a file or a tree, as it last was or as of a time\n"
    "  recover    rebuild the tree and the catalog from the archive alone\n"
    "  verify     read the archive back, and mend what is damaged\n"
    "  remove     remove files' copies from the archive\n"
    "  expire     drop old versions, and get their room back\n"
    "  import     bring in a directory or bucket of plain files, and adopt them as copies\n"
    "  link       tie a file to a copy that is already there\n"
    "  export     write the copies of files on Lustre out for lhsmtool_posix\n"
    "  queue      show what the manager's queue holds, and drain its movers\n"
    "  cancel     take requests out of the queue\n"
    "\n"
    "Setting up and looking after a site:\n"
    "  init       configure a file system, and make its archive\n"
    "  slurm      install the shims that connect Slurm to millrace\n"
    "  migrate    move the catalog and the queue from SQLite to PostgreSQL\n"
    "  doctor     check the installation, and say how to mend what is wrong\n"
    "  dashboard  print a link that signs you in to the manager's pages\n"
    "\n"
    "  -c, --config FILE  read this configuration\n"
    "  -V, --version      print the version\n"
    "\n"
    "Each command takes --help.\n";

static const struct cli_command commands[] = {
    {"archive", cmd_archive}, {"cache", cmd_cache},   {"cancel", cmd_cancel},
    {"check", cmd_check},     {"copy", cmd_copy},     {"dashboard", cmd_dashboard},
    {"doctor", cmd_doctor},   {"du", cmd_du},         {"enter", cmd_enter},
    {"expire", cmd_expire},   {"export", cmd_export}, {"feed", cmd_feed},
    {"find", cmd_find},       {"import", cmd_import}, {"init", cmd_init},
    {"jobs", cmd_jobs},       {"link", cmd_link},     {"migrate", cmd_migrate},
    {"policy", cmd_policy},   {"queue", cmd_queue},   {"recover", cmd_recover},
    {"release", cmd_release}, {"remove", cmd_remove}, {"report", cmd_report},
    {"restore", cmd_restore}, {"run", cmd_run},       {"scan", cmd_scan},
    {"slurm", cmd_slurm},     {"state", cmd_state},   {"undelete", cmd_undelete},
    {"verify", cmd_verify},
};

int main(int argc, char **argv)
{
    static const struct option options[] = {{"config", required_argument, NULL, 'c'},
                                            {"version", no_argument, NULL, 'V'},
                                            CLI_HELP,
                                            {0}};
    struct cli cli = {.name = "", .help = help, .argc = argc, .argv = argv};
    for (int option; (option = cli_option(&cli, "+:c:Vh", options)) != -1;) {
        if (option == 'V')
            return puts("millrace " MILLRACE_VERSION) < 0;
        cli.config_file = optarg;
    }
    return cli_dispatch(&cli, commands, COUNT_OF(commands));
}
