package pullsecrets

import (
	"context"
	"crypto/sha256"
	"weak"

	"github.com/ctxchain/ctxchain/internal/authfile"
	"github.com/ctxchain/ctxchain/internal/bounded"
)

// smallSecret is the size below which finding a shared copy would cost as much as a copy.
const smallSecret = 1 << 10

// parsedSecrets lets the workloads that use one secret share one parsed copy, for
// as long as any of their snapshots holds it. It is safe for concurrent use.
type parsedSecrets struct {
	files bounded.Map[content, weak.Pointer[authfile.File]]
	// parsing has a semaphore for each namespace, so that its secrets take one core at most.
	parsing bounded.Map[string, chan struct{}]
}

// A content identifies a secret by its bytes, so a copy serves only those who have read the same.
type content struct {
	sum    [sha256.Size]byte
	legacy bool
}

func (p *parsedSecrets) get(ctx context.Context, namespace string, data []byte, legacy bool) (*authfile.File, error) {
	parse := authfile.ParseAuths
	if legacy {
		parse = authfile.ParseLegacy
	}
	if len(data) < smallSecret {
		return parse(data)
	}
	turn := p.parsing.Ensure(namespace, bounded.Charge{}, func() chan struct{} { return make(chan struct{}, 1) })
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}

	key := content{sha256.Sum256(data), legacy}
	shared, _ := p.files.Get(key)
	if file := shared.Value(); file != nil {
		return file, nil
	}
	file, err := parse(data)
	if err == nil {
		p.files.Put(key, weak.Make(file), bounded.Charge{Owner: namespace})
	}
	return file, err
}
