---Makes a program that is linked with MPI load ranklab's library in its place.

---@type ranklab.Adapter
return {
  prepare = function(_, plan)
    plan.settings.allow_self_send = true
  end,
}
