# What --deregister-services needs, beside reaper.policy.hcl. The capability exists from Nomad 1.11.2.
# It lets any host's token delete any service's registrations, and allows no other write.
#
#   nomad acl policy apply reaper-deregister reaper-deregister.policy.hcl
#   nomad acl token create -name reaper -policy reaper -policy reaper-deregister

namespace "*" {
  capabilities = ["delete-service-registration"]
}
