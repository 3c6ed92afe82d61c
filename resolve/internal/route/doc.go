// Package route decides which hosts are asked for an image, in what order, and
// with which settings. It knows no file format and does no network I/O.
//
// Package hosts turns each format into a [Layer] of rules, and makes a [Table]
// of them. The resolver asks the Table for [Endpoint]s.
package route
