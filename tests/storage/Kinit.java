import java.io.File;
import org.apache.kerby.kerberos.kerb.KrbException;
import org.apache.kerby.kerberos.kerb.client.KrbClient;

/** Fills ticket caches as kinit does, which MiniKdc lacks. Arguments: KRB5.CONF KEYTAB [PRINCIPAL CACHE]... */
class Kinit {
  public static void main(String[] args) throws KrbException {
    var client = new KrbClient(new File(args[0]));
    client.setAllowUdp(false);
    client.init();
    for (int i = 2; i < args.length; i += 2) {
      client.storeTicket(client.requestTgt(args[i], new File(args[1])), new File(args[i + 1]));
    }
  }
}
