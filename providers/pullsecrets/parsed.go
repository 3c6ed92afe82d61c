package pullsecrets

import (
	"context"
	"crypto/sha256"
	"weak"

	"github.com/ctxchain/ctxchain/internal/authfile"
	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/pace"
)

// smallSecret is the size below which finding a shared copy would cost as much as a copy.
const smallSecret = 1 << 10

// parsedSecrets lets the workloads that use one secret share one parsed copy, for
// as long as any of their snapshots holds it. It is safe for concurrent use.
type parsedSecrets struct {
	files bounded.Map[content, weak.Pointer[authfile.File]]
	pacer pace.Pacer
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
	if file = p.shared(key); file != nil {
		return file, nil
	}
	parseOnce := func() {
		if file = p.shared(key); file != nil { // another workload has parsed it while this one waited
			return
		}
		if file, err = parse(data); err == nil {
			p.files.Put(key, weak.Make(file), bounded.Charge{Owner: namespace})
		}
	}
	if len(data) <= pace.Ordinary {
		parseOnce()
	} else if waited := p.pacer.Do(ctx, namespace, parseOnce); waited != nil {
		return nil, waited
	}
	return file, err
}

func (p *parsedSecrets) shared(key content) *authfile.File {
	file, _ := p.files.Get(key)
	return file.Value()
}
