import java.net.InetSocketAddress;
import java.util.EnumSet;
import javax.servlet.DispatcherType;
import org.apache.solr.servlet.CoreContainerProvider;
import org.apache.solr.servlet.SolrDispatchFilter;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.servlet.ServletContextHandler;

/** Runs Solr's web application on a loopback port, since Maven does not have Solr's own launcher. */
void main(String[] args) throws Exception {
    var jetty = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])));
    var application = new ServletContextHandler(jetty, "/solr");
    application.addEventListener(new CoreContainerProvider());
    application.addFilter(SolrDispatchFilter.class, "/*", EnumSet.of(DispatcherType.REQUEST));
    jetty.start();
    jetty.join();
}
