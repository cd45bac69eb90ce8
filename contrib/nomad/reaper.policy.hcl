# All that reaper needs. Give its token no other policy: a rule that names a namespace outranks
# the "*" below, and can hide that namespace's allocations.
#
#   nomad acl policy apply reaper reaper.policy.hcl
#   nomad acl token create -name reaper -policy reaper
#
# A -dev agent keeps its node ID in no file. There alone, add: agent { policy = "read" }

namespace "*" {
  # Allocations, in every namespace.
  capabilities = ["read-job"]

  # The variable that pauses every host. reaper reads only the one in the default namespace.
  variables {
    path "reaper/paused" {
      capabilities = ["read"]
    }
  }
}

# The node's allocation list, and its reaper.paused metadata.
node {
  policy = "read"
}
