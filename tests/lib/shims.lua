-- Calls the installed shims as each release of Slurm does:  shims.lua SLURM_DIR SCRATCH_DIR

local slurm_dir, scratch = arg[1], arg[2]
local said = {}

local function note(format, ...)
    said[#said + 1] = format:format(...)
end

local function heard()
    local text = table.concat(said, "\n")
    said = {}
    return text
end

local function write(name, text)
    local file = assert(io.open(scratch .. "/" .. name, "w"))
    file:write(text)
    file:close()
    return scratch .. "/" .. name
end

slurm = {SUCCESS = 0, ERROR = -1, log_user = note, log_error = note, jobs = {}}
dofile(slurm_dir .. "/burst_buffer.lua")
dofile(slurm_dir .. "/job_submit.lua")

local good = write("good", "#!/bin/sh\n#PCC --path=/data --mode=ro --strict\n")
local bad = write("bad", "#!/bin/sh\n#PCC --path=/data --mode=wrong\n")
local unpack = table.unpack or unpack

-- 23.02 appended the uid, the gid and the job's record.
for _, extra in ipairs({{}, {"1000", "1000", {job_id = 7}}}) do
    assert(slurm_bb_job_process(good, unpack(extra)) == 0)
    local code, message = slurm_bb_job_process(bad, unpack(extra))
    assert(code == -1 and message:find("script:2: --mode=wrong is not a mode", 1, true))

    local paths = write("paths", "")
    assert(slurm_bb_paths("135", good, paths, unpack(extra)) == 0)
    assert(io.open(paths):read("*a") == "MILLRACE_STRICT_JOB_7=135\n")

    -- No manager is running: that is logged, and must not hold the job.
    assert(slurm_bb_data_in("7", good, unpack(extra)) == 0)
    assert(heard():find("data_in of job 7: millrace: the manager", 1, true))
    assert(slurm_bb_job_teardown("7", good, "false", extra[1], extra[2]) == 0)
    assert(heard():find("teardown of job 7", 1, true))

    assert(slurm_bb_setup("7", "1000", "1000", "(null)", "0", good, extra[3]) == 0)
    assert(slurm_bb_real_size("7", unpack(extra)) == 0)
    assert(slurm_bb_pools() == 0)
    assert(select(2, slurm_bb_get_status(extra[1], extra[2])):find("manager"))
    for _, hook in ipairs({slurm_bb_post_run, slurm_bb_data_out, slurm_bb_test_data_in,
                           slurm_bb_test_data_out}) do
        assert(hook("7", good, unpack(extra)) == 0)
    end
    assert(slurm_bb_pre_run("7", write("plain", "#!/bin/sh\n"), unpack(extra)) == 0)
    assert(heard() == "")
end

-- Slurm gives numbers as floats.
local function submit(job)
    job.user_id, job.min_nodes = job.user_id or 1000.0, job.min_nodes or 4294967294.0
    return slurm_job_submit(job, {}, job.user_id), job
end

assert(submit({name = "forbidden"}) == -1 and heard():find("the site forbids"))
assert(slurm_job_modify({name = "forbidden"}) == -1)
local result, job = submit({script = "#!/bin/sh\ntrue\n", dependency = "afterok:1"})
assert(result == 0 and job.comment == "seen by the site" and not job.burst_buffer)
assert(job.dependency == "afterok:1,afterburstbuffer:1")
for given, added in pairs({["after:1+5,afterany:2_3:4"] = ",afterburstbuffer:2_3:4",
                           ["afterok:1?afterok:2"] = "", singleton = ""}) do
    local request = {dependency = given}
    assert(slurm_job_modify(request) == 0 and request.dependency == given .. added)
end
assert(submit({script = "#!/bin/sh\n#PCC -p /%s -m rw\n", min_nodes = 2.0}) == 0)
assert(heard():find("script:2: /%s will stay on the shared file system", 1, true))
for _, script in ipairs({"", "#!/bin/sh\ntrue", "#!/bin/sh\ntrue\n", "#!/bin/sh\r\ntrue\r\n"}) do
    assert(submit({script = script, burst_buffer = "#PCC -p /a -m r0"}) ~= 0)
    assert(heard():find("millrace: --bb: --mode=r0 is not a mode", 1, true))
end
assert(submit({script = "#!/bin/sh\n#PCC -p /a -m r0", burst_buffer = "#PCC -p /b"}) ~= 0)
assert(heard():find("millrace: script:2: --mode=r0", 1, true))
assert(submit({burst_buffer = "#PCC -p /a -m ro #PCC -p /b -m ro"}) == 0)
assert(heard():find("warning: --bb: the second #PCC on this line begins a comment", 1, true))
job = select(2, submit({script = "#!/bin/sh\n", dependency = "afterok:1,singleton"}))
assert(job.burst_buffer == "#PCC --after=afterok:1,singleton")
assert(not select(2, submit({user_id = 1001.0, dependency = "singleton"})).burst_buffer)

-- An entry of scrontab has its directives in a comment after the command.
local cron = "#!/bin/sh\n# This job was submitted through scrontab\n# crontab time request was: x\n"
for command, unfolded in pairs({
    ["run 'a #b' #PCC -p /a -m ro\t#PCC -p /b"] = "run 'a #b'\n#PCC -p /a -m ro\n#PCC -p /b",
    ["run it\\'s #PCC -p /a"] = "run it\\'s\n#PCC -p /a",
    ["sbatch --bb ' #PCC -p /a' job"] = false,
    ['echo "\\" #PCC -p /a"'] = false,
    ["run # once had #PCC -p /a"] = false,
    run = false,
}) do
    result, job = submit({script = cron .. command .. "\n"})
    assert(result == 0 and job.script == cron .. (unfolded or command) .. "\n", command)
    assert((job.burst_buffer ~= nil) == (unfolded ~= false), command)
end
assert(not select(2, submit({script = "#!/bin/sh\nrun #PCC -p /a\n"})).burst_buffer)

for offset, added in pairs({[0.0] = true, [1.0] = false, [4294967294.0] = true}) do
    job = select(2, submit({dependency = "afterok:1", het_job_offset = offset}))
    assert((job.burst_buffer ~= nil) == added, offset)
end
