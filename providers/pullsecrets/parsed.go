package pullsecrets

import (
	"cmp"
	"context"
	"crypto/sha256"

	"github.com/ctxchain/ctxchain/internal/authfile"
	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/fair"
)

// smallSecret is the size below which a secret is not kept, so that its login is in memory no longer than it is used.
const smallSecret = 1 << 10

// parsedSecrets lets the workloads that use one secret share one parsed copy, and keeps
// a namespace with large secrets from using up the processor. It is safe for concurrent use.
type parsedSecrets struct {
	files bounded.Map[content, *authfile.File]
	pacer *fair.Limiter
}

// A content identifies a secret by its bytes, so a copy serves only those who have read the same.
type content struct {
	sum        [sha256.Size]byte
	secretType string
}

// A parser makes a file of a secret's data.
type parser func(data []byte) (*authfile.File, error)

func (p *parsedSecrets) get(ctx context.Context, namespace, secretType string, data []byte, parse parser) (file *authfile.File, err error) {
	if len(data) < smallSecret {
		return parse(data)
	}
	key := content{sha256.Sum256(data), secretType}
	if file, ok := p.files.Get(key); ok {
		return file, nil
	}
	waited := p.pacer.Pace(ctx, namespace, len(data), func() {
		if file, _ = p.files.Get(key); file != nil { // another workload has parsed it while this one waited
			return
		}
		if file, err = parse(data); err == nil {
			p.files.Put(key, file, bounded.Charge{Owner: namespace, Bytes: file.Size()})
		}
	})
	return file, cmp.Or(waited, err)
}
