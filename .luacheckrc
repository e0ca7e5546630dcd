std = "lua54"
max_line_length = 100
exclude_files = { ".build" }

-- LuaUnit finds tests among the globals, and passes `self` to methods that may not need it.
files["tests"] = { ignore = { "11[123]/[Tt]est.*", "212/self" } }
files["scenarios"] = files["tests"]

-- Declarations for editors: their functions have no bodies.
files["lua/ranklab/meta"] = { ignore = { "212", "241" } }
