std = "min"
max_line_length = 100
read_globals = {"installed", "unpack", table = {fields = {"unpack"}}}
globals = {"slurm", "slurm_job_submit", "slurm_job_modify"}
for hook in ("job_process pools job_teardown setup data_in test_data_in real_size paths pre_run "
             .. "post_run data_out test_data_out get_status"):gmatch("%S+") do
    globals[#globals + 1] = "slurm_bb_" .. hook
end
