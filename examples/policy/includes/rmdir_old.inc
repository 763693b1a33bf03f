# Deletes empty directories.
define_policy rmdir_empty {
    default_action = common.rmdir;
    default_lru_sort_attr = last_mod;
    scope { type == directory and dircount == 0 }
}

# Deletes directories with all that is in them. The rules see only the directory itself.
define_policy rmdir_recurse {
    default_action = cmd("rm --recursive --force --one-file-system -- {safepath}");
    default_lru_sort_attr = last_mod;
    scope { type == directory }
}
