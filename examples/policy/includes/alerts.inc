# Writes an alert to the log for each entry that a rule takes. The parameter `title` is its text,
# and with `alert = clear` an entry is only noted as being in order.
define_policy alert {
    status_manager = alerter;
    default_action = alerter.alert;
    default_lru_sort_attr = last_check;
    scope = all;
}

alert_trigger {
    check_interval = 6h;
    trigger_on = periodic;
}
