-- Runs the site's own job_submit.site.lua, if there is one, and then millrace's part: it refuses
-- bad directives, shows warnings, and gives a job that follows a staged one a directive that holds
-- it until that job's output is written back.

slurm_job_submit, slurm_job_modify = nil, nil
local site_file = io.open(installed.site_script, "r")
if site_file then
    site_file:close()
    dofile(installed.site_script)
end
local site_submit, site_modify = slurm_job_submit, slurm_job_modify

local check, problem = package.loadlib(installed.module, "millrace_check")
if not check then
    slurm.log_error("millrace: %s", tostring(problem))
end

local NO_VALUE = 0xfffffffe
local writers -- the users who have had a job with output to write back
local last_jobs

local function may_write(job)
    local directives = job and job.burst_buffer
    if not directives or directives == "" then
        return false
    end
    -- A bare prefix stands for directives further down the script, which Slurm does not keep.
    local ok, _, _, writes = check(directives)
    return not ok or writes or directives:find("#PCC # ", 1, true) ~= nil
end

local function find_writers()
    writers = {}
    for _, job in pairs(slurm.jobs or {}) do
        if may_write(job) then
            writers[job.user_id] = true
        end
    end
end

-- Slurm rebuilds slurm.jobs at most once a second. Otherwise it lacks the newest jobs, and may point
-- to purged ones.
local function follows_writer(job, jobs_are_fresh)
    local dependency = job.dependency
    if not dependency or dependency == "" then
        return false
    end
    if writers[job.user_id] then
        return true
    end
    for id in (":" .. dependency):gmatch("[:,?](%d+)") do
        if jobs_are_fresh and may_write(slurm.jobs[id]) then
            return true
        end
    end
    return false
end

local function add_line(job, line)
    local present = job.burst_buffer
    job.burst_buffer = present and present ~= "" and present .. "\n" .. line or line
end

local function review(job)
    local jobs_are_fresh = slurm.jobs ~= last_jobs
    last_jobs = slurm.jobs
    if not writers then
        find_writers()
    end

    local text, option = job.script or "", job.burst_buffer
    if option and option ~= "" then
        text = text == "" and option or text .. "\n" .. option
    end
    local nodes = job.min_nodes and job.min_nodes ~= NO_VALUE and job.min_nodes or 1
    local ok, message, stages, writes, _, triggers_slurm = check(text, string.format("%d", nodes))
    if not ok then
        slurm.log_user("millrace: %s", message)
        return slurm.ERROR
    end
    for warning in message:gmatch("[^\n]+") do
        slurm.log_user("millrace: warning: %s", warning)
    end

    -- Slurm refuses burst buffers to root.
    if job.user_id ~= 0 then
        if follows_writer(job, jobs_are_fresh) then
            add_line(job, "#PCC --after=" .. job.dependency:gsub("[^%w:,?+_]", ""))
        end
        if stages and not triggers_slurm and not option then
            add_line(job, "#PCC # the directives are further down")
        end
    end
    writers[job.user_id] = writers[job.user_id] or writes
    return slurm.SUCCESS
end

function slurm_job_submit(job, partitions, submit_uid)
    local result = site_submit and site_submit(job, partitions, submit_uid) or slurm.SUCCESS
    if result ~= slurm.SUCCESS or not check then
        return result
    end
    return review(job)
end

function slurm_job_modify(...)
    return site_modify and site_modify(...) or slurm.SUCCESS
end

return slurm.SUCCESS
