// Package hint names the kinds of hint that a command-line tool words in its own way.
// They are the values of keychain.Error.HintKind.
package hint

// The kinds of hint. Each says what would mend the failure.
const (
	LogIn                = "LogIn"
	CheckLogin           = "CheckLogin"
	LogInForMore         = "LogInForMore"
	TrimPassword         = "TrimPassword"
	Skip                 = "Skip"
	TrustCA              = "TrustCA"
	ClientCertificate    = "ClientCertificate"
	PlainHTTP            = "PlainHTTP"
	PlainRedirect        = "PlainRedirect"
	AllowPlainRealm      = "AllowPlainRealm"
	AllowPrivateRealm    = "AllowPrivateRealm"
	AllowPrivateRedirect = "AllowPrivateRedirect"
	RewriteToPartition   = "RewriteToPartition"
	OtherUniverse        = "OtherUniverse"
	Terminal             = "Terminal"
	ARMRegistries        = "ARMRegistries"
	NodeSetting          = "NodeSetting" // it lies with the node's runtime, and no other login would help
	RunHelper            = "RunHelper"   // Error.Source is the program
	RunPlugin            = "RunPlugin"   // Error.Source is its path
)
