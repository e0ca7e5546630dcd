---@param name string of a file that is installed beside the C module
---@return string path from the root
return function(name)
  local module = package.searchpath("ranklab.core", package.cpath) or ""
  local path = module:match("^(.-)[^/]*$") .. name
  return path:find("^/") and path or require("lfs").currentdir() .. "/" .. path
end
