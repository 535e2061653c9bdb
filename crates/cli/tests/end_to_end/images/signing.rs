//! `--sign`, with the `openssl` command as the maker of keys and as the judge of signatures.

use planish::SignatureScheme;

use super::{compile, folder};
use crate::support::Folder;

/// Writes `signed` and `signature` as OpenSSL reads them, and gives the scheme.
fn split(folder: &Folder, image: &[u8]) -> SignatureScheme {
    let info = planish::inspect(image).unwrap();
    let (signed, rest) = image.split_at(info.signed_bytes as usize);
    let (signature, scheme) = (&rest[..rest.len() - 4], info.signature.unwrap().scheme.unwrap());
    assert_eq!(signature.len(), 64);
    folder.write("signed", signed);
    folder.write("signature", signature);
    if scheme == SignatureScheme::P256 {
        let hex = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
        let (r, s) = (hex(&signature[..32]), hex(&signature[32..]));
        folder.write("der.conf", format!("asn1=SEQUENCE:pair\n[pair]\nr=INTEGER:0x{r}\ns=INTEGER:0x{s}\n"));
        folder.run("openssl", "asn1parse -genconf der.conf -noout -out signature").exits(0);
    }
    scheme
}

#[test]
fn openssl_verifies_what_each_form_of_its_keys_has_signed() {
    let folder = folder();
    let forms = [
        ("genpkey -algorithm ed25519", SignatureScheme::Ed25519, ""),
        ("genpkey -algorithm ed25519 -text", SignatureScheme::Ed25519, ""),
        ("genpkey -algorithm ec -pkeyopt ec_paramgen_curve:P-256", SignatureScheme::P256, "-digest sha256"),
        ("ecparam -name prime256v1 -genkey", SignatureScheme::P256, "-digest sha256"),
        ("ecparam -name prime256v1 -genkey -noout", SignatureScheme::P256, "-digest sha256"),
    ];
    for (make, scheme, digest) in forms {
        folder.run("openssl", &format!("{make} -out key.pem")).exits(0);
        folder.run("openssl", "pkey -in key.pem -pubout -out public.pem").exits(0);
        let image = compile(&folder, "guest.wat", "--sign key.pem");
        assert_eq!(split(&folder, &image), scheme);
        let verify = format!("pkeyutl -verify -pubin -inkey public.pem -rawin {digest} -in signed -sigfile signature");
        folder.run("openssl", &verify).exits(0);
        folder.write("signed", [&folder.read("signed")[..], &[0]].concat());
        folder.run("openssl", &verify).exits(1);

        let text = String::from_utf8(folder.read("key.pem")).unwrap();
        folder.write("windows.pem", format!("\u{feff}{}", text.replace('\n', " \r\n").trim_end()));
        assert_eq!(compile(&folder, "guest.wat", "--sign windows.pem"), image);
    }
}

#[test]
fn other_keys_are_refused_with_the_reason() {
    let folder = folder();
    folder.run("openssl", "ecparam -name prime256v1 -genkey -out good.pem").exits(0);
    let forms = [
        ("genpkey -algorithm ed25519 -aes128 -pass pass:secret", "the key is encrypted"),
        ("ec -in good.pem -aes128 -passout pass:secret", "the key is encrypted"),
        ("pkey -in good.pem -pubout", "this is a public key"),
        ("pkey -in good.pem -outform DER", "no private key in PEM"),
        ("genpkey -algorithm rsa -pkeyopt rsa_keygen_bits:1024", "of another kind"),
        ("genpkey -algorithm x25519", "of another kind"),
        ("ecparam -name secp384r1 -genkey", "of another kind"),
        ("ecparam -name secp256k1 -genkey", "of another kind"),
    ];
    for (make, reason) in forms {
        folder.run("openssl", &format!("{make} -out key.pem")).exits(0);
        let ran = folder.planish("compile guest.wat -t cortex-m3 --emit image --sign key.pem");
        ran.exits(1).says("cannot sign with key.pem").says(reason);
        assert!(!folder.path("guest.pli").exists());
    }
}
