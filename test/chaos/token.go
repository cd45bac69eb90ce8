package main

import (
	"context"
	"fmt"
	"os"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
)

// This file has what a host with ACLs and TLS needs.

const tokenName = "reaper"

// installAccess gives the operator a management token, and reaper one with the shipped policy.
func (r *run) installAccess(ctx context.Context) error {
	variables := "export NOMAD_ADDR=" + r.host.AgentURL()
	if r.host.Options().ACL {
		variables += fmt.Sprintf(" NOMAD_TOKEN=%s NOMAD_CACERT=%[2]s/ca.pem NOMAD_CLIENT_CERT=%[2]s/cli.pem NOMAD_CLIENT_KEY=%[2]s/cli-key.pem",
			r.host.Token(), testhost.TLSDir)
		if err := r.issueToken(ctx); err != nil {
			return err
		}
	}
	return r.replaceFile(ctx, nomadVariables, variables)
}

func (r *run) issueToken(ctx context.Context) error {
	file, err := testhost.RepoFile(ctx, "contrib/nomad/reaper.policy.hcl")
	if err != nil {
		return err
	}
	policy, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	return testhost.Await(ctx, "a new token", func() error {
		secret, err := r.host.NewToken(ctx, tokenName, string(policy))
		if err != nil {
			return err
		}
		return r.replaceFile(ctx, "/etc/reaper/token", secret)
	})
}

// revokeToken deletes reaper's token, and gives it another after the outage.
func (r *run) revokeToken(ctx context.Context, f fault) error {
	tokens := r.host.Server().ACLTokens()
	err := testhost.Await(ctx, "the token to be revoked", func() error {
		listed, _, err := tokens.List(new(api.QueryOptions).WithContext(ctx))
		for _, token := range listed {
			if token.Name == tokenName && err == nil {
				_, err = tokens.Delete(token.AccessorID, new(api.WriteOptions).WithContext(ctx))
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	pause(ctx, f.outage)
	return r.issueToken(ctx)
}
