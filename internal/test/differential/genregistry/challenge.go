package genregistry

import (
	"strconv"
	"strings"
)

const (
	service = "registry.service"
	// extraScope is the one that OpaqueScope and TwoScopes demand.
	extraScope = "tenant"
)

func (s Spec) offersBearer() bool { return s.Schemes != Basic && s.Schemes != UnannouncedBasic }
func (s Spec) takesBearer() bool  { return s.offersBearer() && s.Schemes != FalseBearerLast }

func (s Spec) takesBasic() bool {
	return !s.takesBearer() || s.Schemes == BasicAndBearer || s.Schemes == BearerAndBasic
}

type parameter struct{ name, value string }

// challenges returns the WWW-Authenticate headers for a request that needs scope,
// which is empty for the ping. The problem, if any, is an error code of RFC 6750.
func (s Spec) challenges(scope, problem string) []string {
	basic := s.spell("Basic", []parameter{{"realm", "The registry"}})
	bearer := s.spell("Bearer", s.bearerParameters(scope, problem))
	var challenges []string
	switch s.Schemes {
	case UnannouncedBasic:
		return nil
	case Basic:
		challenges = []string{basic}
	case BasicAndBearer, FalseBasicFirst, FalseBearerLast:
		challenges = []string{basic, bearer}
	case BearerAndBasic, FalseBasicLast:
		challenges = []string{bearer, basic}
	default:
		challenges = []string{bearer}
	}
	if s.UnknownScheme {
		challenges = append([]string{"Negotiate"}, challenges...)
	}
	if s.OneHeader {
		return []string{strings.Join(challenges, ", ")}
	}
	return challenges
}

func (s Spec) bearerParameters(scope, problem string) []parameter {
	var params []parameter
	if s.Parameters != NoService {
		params = append(params, parameter{"service", service})
	}
	if named, ok := s.namedScope(scope); ok {
		params = append(params, parameter{"scope", named})
	}
	if problem != "" {
		params = append(params, parameter{"error", problem})
	}
	realm := parameter{"realm", s.origin(s.Realm) + realmPath}
	if s.RealmHasQuery {
		realm.value += "?site=a,b"
	}
	switch s.Parameters {
	case RealmLast:
		return append(params, realm)
	case EmptyFirst:
		return append([]parameter{{"account", ""}, realm}, params...)
	case AwkwardExtra:
		return append([]parameter{realm, {"note", `not this, Basic realm="https://wrong.test/", \ either`}}, params...)
	default:
		return append([]parameter{realm}, params...)
	}
}

// namedScope returns what a challenge says in place of the usual scope, if it says anything.
func (s Spec) namedScope(usual string) (scope string, ok bool) {
	switch s.Scope {
	case NoScope:
		return "", false
	case EmptyScope:
		return "", true
	case PlaceholderScope:
		return "repository:someone/something:pull", true
	case OpaqueScope:
		return extraScope, true
	case TwoScopes:
		return strings.TrimSpace(usual + " " + extraScope), true
	default:
		return usual, usual != ""
	}
}

// spell writes one challenge. Every spelling is one that a recipient must accept
// by https://www.rfc-editor.org/rfc/rfc9110#section-11.
func (s Spec) spell(scheme string, params []parameter) string {
	recase, equals, comma, end := func(name string) string { return name }, "=", ",", ""
	switch s.Spelling {
	case LowerCase:
		recase = strings.ToLower
	case UpperCase:
		recase = strings.ToUpper
	case Spaces:
		comma = " ,\t "
	case SpacedEquals:
		equals = " = "
	case LastComma:
		end = ","
	default:
	}
	var pairs []string
	for _, p := range params {
		value := strconv.Quote(p.value)
		if s.Spelling == Unquoted && p.name == "service" {
			value = p.value
		}
		pairs = append(pairs, recase(p.name)+equals+value)
	}
	return recase(scheme) + " " + strings.Join(pairs, comma) + end
}
