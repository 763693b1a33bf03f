# Layouts on Lustre. A file that anybody opens meanwhile keeps its old one until the next run.

# Gives files the parameters stripe_count, stripe_size and pool.
define_policy restripe {
    default_action = lustre.restripe;
    default_lru_sort_attr = last_mod;
    scope { type == file and mirror_count == 1 }
}

# Gives files mirror_count mirrors, which is 2 unless set, and resyncs stale ones.
define_policy mirror {
    default_action = lustre.mirror;
    default_lru_sort_attr = last_mod;
    scope { type == file }
}

# Moves files off the OST or the pool that its trigger or --target names, largest first.
define_policy drain {
    default_action = lustre.drain;
    default_lru_sort_attr = size(desc);
    scope { type == file }
}
