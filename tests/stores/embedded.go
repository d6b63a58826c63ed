//go:build !backends

package stores

import "github.com/kube-annex/annex/internal/database"

// Types are the backends under test.
func Types() []string { return []string{database.SQLite} }
