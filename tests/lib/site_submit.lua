-- A site's own job_submit.lua, for millrace's to chain to.

function slurm_job_submit(job)
    if job.name == "forbidden" then
        slurm.log_user("the site forbids that name")
        return slurm.ERROR
    end
    job.comment = "seen by the site"
    return slurm.SUCCESS
end

function slurm_job_modify(request)
    return request.name == "forbidden" and slurm.ERROR or slurm.SUCCESS
end

return slurm.SUCCESS
