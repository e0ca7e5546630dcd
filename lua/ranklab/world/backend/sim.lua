---One worker in virtual time. Its network is the engine's own links.

---@type ranklab.Backend
return { name = "sim", virtual_time = true }
